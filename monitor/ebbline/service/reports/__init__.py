"""The platform team's reports. Each builds a `Report`, which `formats` writes in any form."""
