"""The server-rendered pages. Each gathers what it shows, and hands it to a template."""
