# The key and secret come from LIVEKIT_KEYS.
port: 7880
bind_addresses: [127.0.0.1] # signalling, which others reach through Caddy

redis:
  address: 127.0.0.1:6379

rtc:
  udp_port: 7882
  tcp_port: 7881 # for networks that block UDP
  # Asks a public STUN server for this machine's address. On a private network, set it to false.
  use_external_ip: true
  advertise_internal_ip: true # so that the workers' media need not leave the machine

logging:
  level: warn
  json: true
