-- What every ledger script starts with. keys.py lists the keys; records.py describes the records.
-- ARGV[1] is the key prefix, ARGV[2] the call's arguments as MessagePack. Times are milliseconds.
local call, pack, unpack_value = redis.call, cmsgpack.pack, cmsgpack.unpack
local min, max, floor = math.min, math.max, math.floor
local FORMAT = 1
local prefix, args = ARGV[1], unpack_value(ARGV[2])
local clock = call('TIME')
local now = clock[1] * 1000 + floor(clock[2] / 1000)

local function key(name, part)
  return part and prefix .. name .. ':' .. part or prefix .. name
end

local function decode(packed)
  if not packed then return nil end
  local value = unpack_value(packed)
  if value.v > FORMAT then error('a newer Hookline wrote this record; upgrade this process') end
  return value
end

-- Counters are summed here and written once, when the script ends.
local sums = {}

local function bump(name, field, amount)
  local fields = sums[name]
  if not fields then fields = {}; sums[name] = fields end
  fields[field] = (fields[field] or 0) + amount
end

local function save_counters()
  for name, fields in pairs(sums) do
    for field, amount in pairs(fields) do
      if amount ~= 0 then call('HINCRBY', prefix .. name, field, amount) end
    end
  end
end
