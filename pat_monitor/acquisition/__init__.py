"""From the values of a server's nodes to readings, gaps and lab values. No I/O, and no clock."""
