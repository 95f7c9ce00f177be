-- Delete the training batches that a published round has learned, and return the rest.
local training = KEYS[1]

for _, entry in ipairs(redis.call('XRANGE', training, '-', args.cursor)) do
  redis.call('XDEL', training, entry[1])
end
return redis.call('XRANGE', training, '-', '+')
