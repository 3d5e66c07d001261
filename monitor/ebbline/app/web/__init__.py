"""The pages and the JSON API. A request names things in the config; it never supplies SQL, a path or a URL."""
