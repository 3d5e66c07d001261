"""The read model of an incident, which pages, commands and both APIs share."""
