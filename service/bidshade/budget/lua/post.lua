-- Apply notices to one campaign. Each lease has two more keys, which outlive its tokens:
-- one byte of marks for each bid, and the amounts that differ from the bid.
local WIN, BILL, LOSS, CLICK = 0, 1, 2, 3
local LOST, CHARGED, BILLED, CLICKED, LATE = 1, 2, 4, 8, 16
local REPEATED, FIRST, UNCOUNTED = 0, 1, 2
local results, wins, late = {}, 0, 0

for g, group in ipairs(args.groups) do
  local id, day, forget, entries = unpack(group)
  local marks, amounts = KEYS[4 + 2 * g], KEYS[5 + 2 * g]
  local lease, spent, freed = read(leases, id), 0, 0

  for _, entry in ipairs(entries) do
    local kind, number, reserved, amount, is_late, bill_by = unpack(entry)
    local before = string.byte(redis.call('GETRANGE', marks, number, number)) or 0
    local function has(mark) return bit.band(before, mark) ~= 0 end
    local function awaited(charged) return string.format('%s:%d:%d:%.0f', id, number, day, charged) end
    local new, result, charge, free = 0, REPEATED, 0, 0

    if kind == CLICK then
      if not has(CLICKED) then
        -- A click teaches only if its impression was counted too.
        new, result = CLICKED, (has(LATE) or (is_late and not has(CHARGED))) and UNCOUNTED or FIRST
      end
    elseif kind == LOSS then
      if not has(LOST + CHARGED) then new, result, free = LOST, FIRST, reserved end
    elseif not has(CHARGED) then
      charge = amount < 0 and reserved or amount
      new, result, wins = CHARGED + (kind == BILL and BILLED or 0) + (is_late and LATE or 0), FIRST, wins + 1
      -- Billing may yet raise a win's amount as far as the bid, so the difference stays reserved.
      free = kind == BILL and reserved or charge
      if kind == WIN and charge ~= reserved then redis.call('HSET', amounts, number, charge) end
      if kind == WIN and bill_by > 0 then redis.call('ZADD', unbilled, bill_by, awaited(charge)) end
    elseif kind == BILL and not has(BILLED) then
      local charged = tonumber(redis.call('HGET', amounts, number)) or reserved
      new, charge, free = BILLED, (amount < 0 and charged or amount) - charged, reserved - charged
      if bill_by > 0 and redis.call('ZREM', unbilled, awaited(charged)) == 0 then
        charge, wins = charge + charged, wins + 1 -- It was refunded at the deadline.
      end
      if charged ~= reserved then redis.call('HDEL', amounts, number) end
    end

    if new > 0 then redis.call('SETRANGE', marks, number, string.char(before + new)) end
    if charge > 0 and (is_late or has(LOST)) then late = late + charge end
    spent, freed = spent + charge, freed + (has(LOST) and 0 or free)
    results[#results + 1] = result
  end

  add('spent', day, spent)
  if lease and freed > 0 then
    release(lease, freed)
    write(leases, id, lease)
  end
  for _, key in ipairs({marks, amounts}) do redis.call('EXPIRE', key, forget) end
end

count('wins', wins)
count('late', late)
return results
