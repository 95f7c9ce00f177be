-- The id of the newest training batch, and the number of labels in all of them. Nothing if there is no batch.
local training, totals = unpack(KEYS)

local oldest = redis.call('XRANGE', training, '-', '+', 'COUNT', 1)[1]
if not oldest then return false end
local newest = redis.call('XREVRANGE', training, '+', '-', 'COUNT', 1)[1]
local labels_so_far = tonumber(redis.call('HGET', totals, 'training_labels')) or 0
return {newest[1], labels_so_far - parse_entry(oldest).labels_before}
