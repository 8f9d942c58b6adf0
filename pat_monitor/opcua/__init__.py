"""The OPC UA client: asyncua for channel, security and session, and a Publish loop of our own."""
