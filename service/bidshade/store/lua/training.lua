-- Reads a stream of training batches. One batch can have megabytes, so they are taken one at a time.

-- By position, because format 1 had another name for the batch. It did not count labels.
local function parse_entry(entry)
  local _, batch, _, labels_before = unpack(entry[2])
  return {id = entry[1], batch = batch, labels_before = tonumber(labels_before) or 0}
end

local function id_after(id)
  local milliseconds, number = string.match(id, '(%d+)-(%d+)')
  return milliseconds .. '-' .. (number + 1)
end

-- The ids and batches after one id and up to another, until they fill a page.
local function read_page(training, after, through)
  local page, size = {}, 0
  while size < args.page_bytes do
    local found = redis.call('XRANGE', training, id_after(after), through, 'COUNT', 1)[1]
    if not found then break end
    local entry = parse_entry(found)
    table.insert(page, {entry.id, entry.batch})
    after = entry.id
    size = size + #entry.batch
  end
  return page
end
