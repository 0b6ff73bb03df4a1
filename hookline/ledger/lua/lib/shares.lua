-- A tenant's share of slots, rate and memory. lib/lane.lua includes this on first use.
--
-- A tenant's lanes are not in their queue's `ready` set, but in a `tenant_ready` set of its own,
-- with the same scores. The tenant stands in `ready` for them, once for each standing. It therefore
-- gets as many rounds as one of the operator's lanes, however many lanes it has.
--
-- A share is stored while its tenant has anything pending or dead:
--
--   bytes, in_flight  The sums over its lanes.
--   ready_at          Its scores in `ready`, by the name of each entry.
--   last_standing     The standing of the lanes that its latest round served.
--   is_contested      True if lanes of another standing also wait for its rate limit.
--   yields_until      Until when the last standing leaves the next round to those.
--   served_at, backlogged, succeeded_at, gate  As for a lane.

-- Until a worker has published the defaults, attempts go one at a time and no share is too large.
local UNPUBLISHED = {slots = 1, bytes = math.huge}
-- The last fifth of a tenant's slots is a reserve, as a worker's is (worker/capacity.py). Untried
-- lanes may use half of it, and doubtful ones none.
local RESERVE_DIVISOR, KEPT_FREE = 5, {[PROVEN] = 0, [UNTRIED] = 0.5, [DOUBTFUL] = 1}
local SHARES_KEY = key('tenant_shares')
local loaded, limits_by_tenant, with_defaults = {}, {}, {}
-- The tenants whose place in `ready` may have changed. An event that joins a backlog changes none.
local rescheduled = {}

local function load_share(tenant)
  local share = loaded[tenant]
  if not share then
    share = decode(call('HGET', SHARES_KEY, tenant))
      or {v = FORMAT, bytes = 0, in_flight = 0}
    loaded[tenant] = share
  end
  return share
end

-- Returns the tenant's share, and has commit() work out again when the tenant may be served.
local function reschedule(tenant)
  rescheduled[tenant] = true
  return load_share(tenant)
end

local function limits_of_tenant(tenant)
  local limits = limits_by_tenant[tenant]
  if limits then return limits end
  -- Tenants with identical limits get the same table here, so its defaults are filled in once.
  local stored = limits_of(tenant .. '/')
  limits = with_defaults[stored]
  if not limits then
    local own, default = stored.share or {}, limits_of('*').share or {}
    limits = {}
    for _, name in ipairs{'slots', 'rate', 'bytes'} do
      limits[name] = own[name] or default[name] or UNPUBLISHED[name]
    end
    limits.reserve = floor(limits.slots / RESERVE_DIVISOR)
    with_defaults[stored] = limits
  end
  limits_by_tenant[tenant] = limits
  return limits
end

-- Brings the sums up to date with this lane, and returns its tenant's share.
local function count_lane(lane)
  local share = loaded[lane.tenant] or load_share(lane.tenant)
  if lane.bytes ~= lane.counted_bytes then
    share.bytes = share.bytes + (lane.bytes or 0) - (lane.counted_bytes or 0)
    lane.counted_bytes = lane.bytes
  end
  local started = lane.in_flight - (lane.counted_in_flight or 0)
  if started ~= 0 then
    share.in_flight, lane.counted_in_flight = share.in_flight + started, lane.in_flight
    rescheduled[lane.tenant] = true
  end
  if lane.succeeded_at and lane.succeeded_at > (share.succeeded_at or 0) then
    share.succeeded_at = lane.succeeded_at
  end
  return share
end

-- How many more attempts the tenant may start at its lanes of this standing.
local function free_slots(tenant, standing)
  local limits = limits_of_tenant(tenant)
  return limits.slots - floor(limits.reserve * KEPT_FREE[standing]) - load_share(tenant).in_flight
end

-- The most attempts that one lane may have in flight. It may use its tenant's reserve only while it
-- holds less than a quarter of what is free.
local function most_for_lane(lane)
  local limits = limits_of_tenant(lane.tenant)
  local free = limits.slots - count_lane(lane).in_flight
  return max(lane.in_flight + free - limits.reserve, floor(free / 4), 1)
end

-- The entry for proven lanes has the name by which workers know the tenant.
local function entry_name(tenant, standing)
  return standing == PROVEN and tenant .. '/' or tenant .. '/|' .. standing
end

-- By standing, when the first of the tenant's lanes may be served, if it has a slot for one.
local function first_ready_times(tenant)
  local times, standing = {}, PROVEN
  while standing <= DOUBTFUL do
    local row = call('ZRANGE', key('tenant_ready', tenant), standing * STANDING_SPAN, '+inf',
      'BYSCORE', 'LIMIT', '0', '2', 'WITHSCORES')
    local score = tonumber(row[2])
    if not score then break end
    standing = floor(score / STANDING_SPAN)
    if free_slots(tenant, standing) > 0 then times[standing] = score - standing * STANDING_SPAN end
    if not row[3] then break end -- that was its last lane
    standing = standing + 1
  end
  return times
end

local function schedule_tenant(tenant, share)
  local times, old, new = first_ready_times(tenant), share.ready_at or {}, {}
  -- A tenant that was just served goes behind those that were not, as a lane does.
  local earliest = max((share.served_at or 0) - (share.backlogged and 0 or HEAD_START),
    share.gate and share.gate > now and share.gate or 0)
  share.is_contested = nil
  for standing = PROVEN, DOUBTFUL do
    local name, at = entry_name(tenant, standing), times[standing]
    if at then
      if standing == share.last_standing then
        at = max(at, share.yields_until or 0)
      elseif share.gate and at <= share.gate then
        share.is_contested = true
      end
      new[name] = min(max(at, earliest), STANDING_SPAN - 1) + standing * STANDING_SPAN
    end
    set_ready_score('webhooks', name, old[name], new[name])
  end
  share.ready_at = next(new) and new
end

-- Saves every loaded share. The scores of their lanes must have been written.
local function commit_shares()
  for tenant, share in pairs(loaded) do
    if rescheduled[tenant] then schedule_tenant(tenant, share) end
    if share.bytes == 0 and share.in_flight == 0 and (share.gate or 0) <= now then
      call('HDEL', SHARES_KEY, tenant)
    else
      buffer_write('HSET', SHARES_KEY, tenant, pack(share))
    end
  end
end

return {
  reschedule = reschedule, limits = limits_of_tenant, count = count_lane, free_slots = free_slots,
  most_for_lane = most_for_lane, entry_name = entry_name, commit = commit_shares,
}
