-- What an attempt's outcome does to its lane: the pace after a 429, and the breaker.
local BREAKER_FAILURES, FIRST_COOL, LONGEST_COOL, SLOWEST_PACE = 20, 1000, 30000, 0.1
local TRANSIENT = {transport = true, throttled = true, server = true}

local function open_breaker(name, lane, cool)
  lane.cool, lane.opened_at, lane.open_until = cool, now, now + cool
  call('SADD', key('breakers'), name)
end

local function close_breaker(name, lane)
  if lane.failures then lane.failures, lane.streak = nil, nil end
  if not lane.open_until then return end
  lane.open_until, lane.opened_at, lane.cool, lane.probes = nil, nil, nil, nil
  lane.recovered_at = now
  call('SREM', key('breakers'), name)
end

-- Each success adds a little, which comes to 10% a second at most.
local function speed_up(lane)
  local second = floor(now / 1000)
  if lane.second ~= second then
    lane.last_second = lane.second == second - 1 and lane.this_second or 0
    lane.second, lane.this_second = second, 0
  end
  lane.this_second, lane.succeeded_at = lane.this_second + 1, now
  if lane.pace then lane.pace = lane.pace + min(0.1, lane.pace * 0.05) end
end

-- Attempts that left before the last slowdown say nothing of the new pace. True if this one did.
local function slow_down(lane, leased_at, hold)
  if hold then lane.held_until = max(lane.held_until or 0, now + hold) end
  if lane.slowed_at and leased_at <= lane.slowed_at then return false end
  local lately = (lane.second or 0) >= floor(now / 1000) - 1
  local achieved = lately and max(lane.this_second, lane.last_second) or 1
  lane.pace = max(min(lane.pace or math.huge, achieved) * 0.7, SLOWEST_PACE)
  lane.slowed_at = now
  return true
end

local function observe(record, lane, result)
  local outcome, name = result.outcome, record.lane
  local class = outcome.status_class
  if class == 'success' then speed_up(lane) else lane.failed_at = now end
  if class == 'unknown' then return end
  if not TRANSIENT[class] and not outcome.outage then return close_breaker(name, lane) end
  if class == 'throttled' and not slow_down(lane, result.leased_at, result.hold) then return end
  if lane.open_until then
    if result.leased_at > lane.opened_at then
      open_breaker(name, lane, min(lane.cool * 2, LONGEST_COOL))
    end
  elseif outcome.outage then
    open_breaker(name, lane, FIRST_COOL)
  elseif limits_of(name).breaker then
    -- An event counts once in a run of failures, so a few poison events never open the breaker.
    lane.streak = lane.streak or now
    if record.streak ~= lane.streak then
      record.streak, lane.failures = lane.streak, (lane.failures or 0) + 1
      if lane.failures >= BREAKER_FAILURES then open_breaker(name, lane, FIRST_COOL) end
    end
  end
end
