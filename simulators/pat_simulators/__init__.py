"""A simulated plant, analyzer and lab behind a real OPC UA server."""
