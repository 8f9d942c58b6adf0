"""OPC UA: sessions, trust, the Publish loop, browsing and write-back."""
