"""What to ask for, which offered value is meant, and what to set next. No I/O."""
