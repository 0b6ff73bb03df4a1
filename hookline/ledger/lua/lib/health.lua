-- How an attempt's outcome changes its lane's pace and circuit breaker. Needs base and lane.
--
-- The pace is an adaptive rate limit: a 429 cuts it and each success raises it. The breaker opens
-- after a run of transient failures. While it is open, the lane sends one attempt at a time as a
-- probe, and each failed probe doubles the cooldown before the next.

-- Cooldowns are in milliseconds, and the pace is in attempts a second.
local BREAKER_FAILURES, MIN_COOLDOWN, MAX_COOLDOWN, MIN_PACE = 20, 1000, 30000, 0.1
-- An attempt that fails after this many milliseconds has wasted its slot.
local SLOW_FAILURE = 2000
-- An origin slows down as a whole once SEVERAL_URLS of its URLs have asked within ASKED_LATELY.
local SEVERAL_URLS, ASKED_LATELY, MAX_SLOWED_URLS = 3, 60000, 20
local second = floor(now / 1000)
local TRANSIENT = {transport = true, throttled = true, server = true}

local function open_breaker(name, lane, cooldown)
  lane.cool, lane.opened_at, lane.open_until = cooldown, now, now + cooldown
  lane.down_since = lane.down_since or now
  call('SADD', key('breakers'), name)
end

local function close_breaker(name, lane)
  if lane.failures then lane.failures, lane.streak = nil, nil end
  if not lane.open_until then return end
  lane.open_until, lane.opened_at, lane.cool, lane.probes = nil, nil, nil, nil
  lane.recovered_at, lane.down_since = now, nil
  call('SREM', key('breakers'), name)
end

-- Counts a success, so that slow_down() knows the rate achieved. If the lane has been slowed, each
-- success also raises its pace a little, which adds up to about 10% a second at most.
local function speed_up(lane)
  if lane.second ~= second then
    lane.last_second = lane.second == second - 1 and lane.this_second or 0
    lane.second, lane.this_second = second, 0
  end
  lane.this_second, lane.succeeded_at = lane.this_second + 1, now
  if lane.pace then lane.pace = lane.pace + min(0.1, lane.pace * 0.05) end
end

-- Handles a 429: holds the lane for `hold` ms, and cuts its pace to 70% of the recent rate. An
-- attempt leased before the last cut says nothing about the new pace, so it causes no further cut.
-- Returns true if the pace was cut.
local function slow_down(lane, leased_at, hold)
  if hold then lane.held_until = max(lane.held_until or 0, now + hold) end
  if lane.slowed_at and leased_at <= lane.slowed_at then return false end
  local is_recent = (lane.second or 0) >= second - 1
  local achieved = is_recent and max(lane.this_second, lane.last_second) or 1
  lane.pace = max(min(lane.pace or math.huge, achieved) * 0.7, MIN_PACE)
  lane.slowed_at = now
  return true
end

-- Handles a 429 from one call-time URL. Many customers may share its origin, so only that URL slows
-- down, unless several ask. Then the origin waits as long as the least patient of them asked.
local function slow_down_url(lane, destination, leased_at, hold)
  lane.urls = lane.urls or {}
  local url = lane.urls[destination]
    or {second = lane.second, this_second = lane.this_second, last_second = lane.last_second}
  lane.urls[destination] = url
  local was_cut = slow_down(url, leased_at, hold)
  local count, asking, shortest, stalest = 0, 0, math.huge, destination
  for name, other in pairs(lane.urls) do
    count = count + 1
    if other.slowed_at < lane.urls[stalest].slowed_at then stalest = name end
    if now - other.slowed_at < ASKED_LATELY then
      asking, shortest = asking + 1, min(shortest, (other.held_until or now) - now)
    end
  end
  if count > MAX_SLOWED_URLS then lane.urls[stalest] = nil end
  if asking < SEVERAL_URLS then return was_cut end
  return slow_down(lane, leased_at, shortest > 0 and shortest or nil)
end

-- Applies one attempt's result to the pace and the breaker.
local function update_lane_health(record, lane, result)
  local outcome, name = result.outcome, record.lane
  local class = outcome.status_class
  if outcome.reason == 'shortage' then return end
  if class == 'success' then
    speed_up(lane)
    if lane.urls and lane.urls[record.destination] then speed_up(lane.urls[record.destination]) end
    if lane.timing_out then lane.timing_out = nil end
    return close_breaker(name, lane)
  end
  lane.failed_at = now
  -- A lost worker or a fault in Hookline says nothing about the receiver.
  if class == 'unknown' then return end
  lane.timing_out = (lane.succeeded_at or 0) < result.leased_at
    and (outcome.reason == 'timeout' or (outcome.duration_ms or 0) >= SLOW_FAILURE) or nil
  -- A permanent failure ends the run of transient failures, as a success does.
  if not TRANSIENT[class] and not outcome.outage then return close_breaker(name, lane) end
  if class == 'throttled' then
    local was_cut
    if record.destination:sub(1, 4) == 'url:' then
      was_cut = slow_down_url(lane, record.destination, result.leased_at, result.hold)
    else
      was_cut = slow_down(lane, result.leased_at, result.hold)
    end
    if not was_cut then return end
  end
  if lane.open_until then
    -- Only a failed probe lengthens the cooldown, not an attempt that was already in flight.
    if result.leased_at > lane.opened_at then
      open_breaker(name, lane, min(lane.cool * 2, MAX_COOLDOWN))
    end
  elseif outcome.outage then
    open_breaker(name, lane, MIN_COOLDOWN)
  elseif limits_of(name).breaker then
    -- Each event counts once in a run of failures, so a few events that always fail cannot open the
    -- breaker for all the others.
    lane.streak = lane.streak or now
    if record.streak ~= lane.streak then
      record.streak, lane.failures = lane.streak, (lane.failures or 0) + 1
      if lane.failures >= BREAKER_FAILURES then open_breaker(name, lane, MIN_COOLDOWN) end
    end
  end
end
