"""What each API function does, one module a job."""
