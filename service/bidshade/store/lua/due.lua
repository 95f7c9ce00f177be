-- The batches whose window has closed, oldest first. Seconds are taken whole, since a bid and its notices share one.
local events, due = unpack(KEYS)
local batches, size, through = {}, 0, nil

while size < args.limit do
  local after = through and '(' .. through or '-inf'
  local second = redis.call('ZRANGEBYSCORE', due, after, args.closed_by, 'WITHSCORES', 'LIMIT', 0, 1)[2]
  if not second then return {math.floor(args.closed_by), batches} end

  through = tonumber(second)
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', due, second, second)) do
    local holds, data = unpack(redis.call('XRANGE', events, id, id)[1][2])
    table.insert(batches, {id, through, holds, data})
    size = size + #data + args.entry_bytes
  end
end
return {through, batches}
