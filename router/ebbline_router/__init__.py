"""Facts and a time in, decisions out. Nothing here reads a store, a clock or a network.

`life.follow` takes a check's finding and returns its incidents as they are afterwards. `routing.plan_routing` takes
the incidents and returns the notifications that are due. `responses` and `silences` apply what people do.
"""
