-- A campaign's balance. It frees nothing, and writes nothing.
local totals = KEYS[1]
return balance(totals, (budget_day(totals, args.day)))
