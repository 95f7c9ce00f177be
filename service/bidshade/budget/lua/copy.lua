-- What a data folder copies of a campaign's ledger: its totals, those of its budget day, and the shares. It only reads.
local totals, shares = unpack(KEYS)

local fields = {'revision', 'spent', 'unseen', 'wins', 'late', 'refunded'}
local day = redis.call('HGET', totals, 'day')
if day then
  for _, field in ipairs({'day', 'day_end', 'started:' .. day, 'spent:' .. day, 'unseen:' .. day}) do
    table.insert(fields, field)
  end
end
return {fields, redis.call('HMGET', totals, unpack(fields)), redis.call('HGETALL', shares)}
