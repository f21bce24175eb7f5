"""Where records and learned offers are kept."""
