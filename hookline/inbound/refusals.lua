#!lua flags=allow-oom
-- Adds one process's refusals to the counts and the bounded logs. A repeated call adds nothing.
--include base

if call('SET', key('refused', 'by:' .. args.process), args.token, 'EX', 86400, 'GET') == args.token then
  return 0
end
local counts = key('refused', 'counts')
for _, tally in ipairs(args.tallies) do
  local log, latest = key('refused', tally.kind .. ':' .. tally.sender), 'last_at:' .. tally.sender
  call('HINCRBY', counts, tally.kind .. ':' .. tally.sender, tally.count)
  call('HSET', counts, latest, max(tally.last_at, tonumber(call('HGET', counts, latest)) or 0))
  for _, refusal in ipairs(tally.latest) do call('LPUSH', log, pack(refusal)) end
  call('LTRIM', log, 0, args.keep - 1)
end
return 1
