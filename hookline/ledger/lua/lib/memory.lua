-- How much of Redis's memory is left. Needs base.
--
-- The key `memory` caches the latest reading, less what has been accepted since, because INFO is
-- slow. Workers refresh it, so a process whose ACL denies INFO can use it too.

-- A pending record grows by about this much if all its attempts fail. Nothing can refuse that, so
-- the room is set aside when it is accepted.
local GROWTH_BYTES = 1000
local NO_LIMIT, READING_LIFETIME = 2 ^ 50, 1500

-- The bytes that were free as this script began, or nil if there is no recent reading.
local function cached_memory() return tonumber(header[6]) end

-- Returns the bytes that are free and the limit, or nil if INFO is denied.
local function measure_memory()
  if not redis.acl_check_cmd('INFO', 'memory') then return nil end
  local info = call('INFO', 'memory')
  local function field(name) return tonumber(info:match('\n' .. name .. ':(%d+)')) or 0 end
  local limit = field('maxmemory')
  local free = NO_LIMIT
  if limit > 0 then
    free = limit - field('used_memory') + field('mem_not_counted_for_evict')
    -- In a cluster, `nearby` counts the pending records of the node's other shards.
    local fields = {'webhooks:pending', 'indexes:pending', 'handlers:pending', 'nearby'}
    for _, pending in ipairs(call('HMGET', key('totals'), unpack(fields))) do
      free = free - GROWTH_BYTES * (pending or 0)
    end
  end
  call('SET', key('memory'), string.format('%d', free), 'PX', READING_LIFETIME)
  return free, limit
end
