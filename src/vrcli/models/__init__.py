"""One model interface, with an adapter for each wire format."""
