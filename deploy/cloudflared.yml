# A Cloudflare Tunnel to the service, for /etc/cloudflared/deeptutor-mcp.yml. Its unit passes the credentials.
tunnel: deeptutor-mcp
# At `error` and below, cloudflared logs the URL of a failed request, and a URL can hold a key.
loglevel: fatal
grace-period: 50s

# Add no rule for DeepTutor itself.
ingress:
  - hostname: tutor.example.org
    service: http://127.0.0.1:8000
  - service: http_status:404
