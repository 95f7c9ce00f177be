-- A campaign's budget day. When its time zone changes, the day that has begun goes on until a day of the new zone
-- starts after it, so that no day of either zone gets two budgets.
local LONGEST_DAY = 50 * 3600

-- `calendar` is the day in the campaign's present zone. Returns the budget day's number and its end.
local function budget_day(totals, calendar)
  local stored = redis.call('HMGET', totals, 'day', 'day_end')
  local number, day_end = tonumber(stored[1]), tonumber(stored[2])
  local is_over = not number or calendar.start >= day_end
  local came_from_wrong_clock = number and day_end > calendar.start + 2 * LONGEST_DAY
  if is_over or came_from_wrong_clock then return calendar.number, calendar['end'] end
  if calendar.number == number then return number, math.max(day_end, calendar['end']) end
  return number, day_end
end

local function balance(totals, day)
  local fields = {'spent', 'reserved', 'unseen', 'wins', 'late', 'refunded'}
  for _, field in ipairs({'spent:', 'unseen:', 'started:'}) do table.insert(fields, field .. day) end
  return redis.call('HMGET', totals, unpack(fields))
end
