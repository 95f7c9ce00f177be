-- Store what a join has learned about ads. Bidders load the backoffs again when one of those has changed.
local state, histories, backoffs = unpack(KEYS)

-- Returns whether the field changed. An empty value removes it.
local function set(hash, field, value)
  if (redis.call('HGET', hash, field) or '') == value then return false end
  if value == '' then redis.call('HDEL', hash, field) else redis.call('HSET', hash, field, value) end
  return true
end

local backoffs_changed = false
for _, ad in ipairs(args.ads) do
  set(histories, ad.field, ad.history)
  if set(backoffs, ad.field, ad.backoff) then backoffs_changed = true end
end
if backoffs_changed then redis.call('HINCRBY', state, 'backoffs', 1) end
