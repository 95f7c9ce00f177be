-- Add a chunk to a link. The link expires unless a round publishes it.
local link, chunk = KEYS[1], ARGV[2]

redis.call('RPUSH', link, chunk)
redis.call('EXPIRE', link, args.expiry_seconds)
