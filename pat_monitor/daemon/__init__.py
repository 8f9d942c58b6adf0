"""Live wiring: sources, the web server, signals and systemd around one `Station`."""
