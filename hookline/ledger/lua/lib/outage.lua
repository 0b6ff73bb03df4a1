-- When no worker has renewed for a while, it was Redis or the network that was away. The workers
-- that lived through it get as long again to renew, or every attempt in flight would be repeated.
local grace = floor(args.lease_time / 2)

local function is_outage_ending()
  local latest = call('ZRANGE', key('workers'), -1, -1, 'WITHSCORES')[2]
  return latest and now - latest > grace
end
