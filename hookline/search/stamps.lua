#!lua flags=allow-oom
-- Adds an audit record to each id, and drops the ones that it no longer needs.
-- ARGV[1]  stamps: a hash from id to its records, one a line
-- ARGV[2]  JSON [[id, new record, [obsolete record, ...]], ...]
for _, item in ipairs(cjson.decode(ARGV[2])) do
  local id, record = item[1], item[2]
  local drop, lines = {[record] = true}, {}
  for _, obsolete in ipairs(item[3]) do drop[obsolete] = true end
  for line in string.gmatch(redis.call('HGET', ARGV[1], id) or '', '[^\n]+') do
    if not drop[line] then lines[#lines + 1] = line end
  end
  lines[#lines + 1] = record
  redis.call('HSET', ARGV[1], id, table.concat(lines, '\n'))
end
return 0
