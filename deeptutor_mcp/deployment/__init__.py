"""What `setup` and `connect` work out: this machine, its files for systemd and a proxy, and each client."""
