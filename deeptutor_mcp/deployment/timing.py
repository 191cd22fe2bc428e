"""How the service's patience fits between the proxy's and systemd's."""

# Longer than Caddy (120 s) and Cloudflare (90 s) keep idle connections, or they send a POST into a closed one.
KEEP_ALIVE_SECONDS = 130
# Longer than any call, so that SIGTERM lets those in flight finish.
SHUTDOWN_SECONDS = 50
# After that, a write that its client abandoned, the worker and an embedded DeepTutor may still have to end.
STOP_SECONDS = 90
