"""HTTP: metrics, the JSON API and the live page."""
