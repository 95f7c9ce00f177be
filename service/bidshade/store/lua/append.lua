-- Add one batch of events to a partition, indexed by the second in which its window closes.
local events, due, totals, last_sent = unpack(KEYS)
local data = ARGV[2]
local WEEK = 7 * 86400
local TAKEN, FULL = 1, 0

-- A numbered batch may be sent again after a time-out.
if args.number and args.number <= (tonumber(redis.call('GET', last_sent)) or -1) then return TAKEN end

local backlog = tonumber(redis.call('HGET', totals, 'backlog_bytes')) or 0
if backlog + args.size > args.limit then return FULL end

local id = redis.pcall('XADD', events, '*', args.holds, data)
if type(id) == 'table' then
  if string.find(id.err, 'OOM') then return FULL end
  return id
end
redis.call('ZADD', due, args.closes, id)
redis.call('HINCRBY', totals, 'backlog_bytes', args.size)
if args.number then redis.call('SET', last_sent, args.number, 'EX', WEEK) end
return TAKEN
