"""The application: config, sources, checks, store, services, reports, workers, command line and pages."""
