-- Delete a page of the training batches that a published round has learned, and return how many.
local training = KEYS[1]

local page = read_page(training, '0-0', args.cursor)
for _, entry in ipairs(page) do redis.call('XDEL', training, entry[1]) end
return #page
