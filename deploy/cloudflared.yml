# A Cloudflare Tunnel to the service, for /etc/cloudflared/deeptutor-mcp.yml. Its unit passes the credentials.
tunnel: deeptutor-mcp
# cloudflared logs the URL of a failed request, and a URL can hold a key. The unit cuts it out of the log.
# Never choose `debug`, which logs every header.
loglevel: info
grace-period: 50s

# Add no rule for DeepTutor itself.
ingress:
  - hostname: tutor.example.org
    service: http://127.0.0.1:8000
  - service: http_status:404
