"""The Readers tab: whose labels are shown, where readers differ, and settling that."""
