"""Life without a terminal: the launcher, and installing add-ons."""
