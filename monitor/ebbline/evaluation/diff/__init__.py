"""`diff`: what a change would do to the data. Nothing is stored or sent, unless a change is accepted."""
