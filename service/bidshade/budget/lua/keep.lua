-- Move reservations out of a lease, so that they outlive it until their kind of traffic is heard from.
local lease = read(leases, args.lease)
if lease and args.closes > (lease[args.source] or 0) then -- A join may be done twice.
  lease[args.source] = args.closes
  local field = args.kind .. ':' .. lease.day
  local hold = read(kept, field) or {held = 0, day = lease.day, kind = args.kind}
  local amount = math.min(args.amount, lease.held)
  lease.held, hold.held, hold.since = lease.held - amount, hold.held + amount, args.since
  write(leases, args.lease, lease)
  write(kept, field, hold)
end
