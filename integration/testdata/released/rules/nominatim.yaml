# yaml-language-server: $schema=../../quotafile/schema.json
#
# OpenStreetMap's public geocoder: one call a second for the whole application.
# It also requires a User-Agent that identifies the application.
# Source: https://wiki.openstreetmap.org/wiki/Nominatim_usage_policy
mode: wait
rules:
  - name: nominatim
    match: nominatim.openstreetmap.org
    limits:
      - min_interval: 1s
