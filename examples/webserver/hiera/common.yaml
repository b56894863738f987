web::site:
  port: 80
  names: [example.org, www.example.org]
  headers:
    X-Frame-Options: DENY
    Referrer-Policy: same-origin
# How many seconds a host has to answer after its turn.
web::patience: 30
