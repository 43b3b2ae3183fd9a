-- A mix of what scripts do: allocate, call methods, match and build strings, sort, and compute.
math.randomseed(1)

local function trees()
  local function grow(depth)
    return depth == 0 and {} or { grow(depth - 1), grow(depth - 1) }
  end
  local function count(tree)
    return tree[1] and 1 + count(tree[1]) + count(tree[2]) or 1
  end
  local total = 0
  for _ = 1, 12 do total = total + count(grow(12)) end
  return total
end

local function word_counts()
  local words, counts, ranking = {}, {}, {}
  for index = 1, 30000 do words[index] = ("w%x"):format(math.random(math.random(5000))) end
  local text = table.concat(words, " "):gsub("%d", { ["0"] = "o", ["1"] = "i" })
  for word in text:gmatch("%w+") do counts[word] = (counts[word] or 0) + 1 end
  for word in pairs(counts) do ranking[#ranking + 1] = word end
  table.sort(ranking, function(left, right)
    return counts[left] > counts[right] or counts[left] == counts[right] and left < right
  end)
  return table.concat(ranking, ",", 1, 100)
end

local Heap = {}
Heap.__index = Heap

function Heap:push(item)
  local at = #self + 1
  while at > 1 and self[at // 2].cost > item.cost do self[at], at = self[at // 2], at // 2 end
  self[at] = item
end

function Heap:pop()
  local first, last, at = self[1], table.remove(self), 1
  while at * 2 <= #self do
    local child = at * 2
    if child < #self and self[child + 1].cost < self[child].cost then child = child + 1 end
    if last.cost <= self[child].cost then break end
    self[at], at = self[child], child
  end
  if #self > 0 then self[at] = last end
  return first
end

local function shortest_path()
  local side, tolls, costs, queue = 110, {}, {}, setmetatable({}, Heap)
  for cell = 1, side * side do tolls[cell] = math.random(9) end
  queue:push({ cell = 1, cost = 0 })
  while #queue > 0 do
    local visit = queue:pop()
    if not costs[visit.cell] then
      costs[visit.cell] = visit.cost
      for _, step in ipairs({ -side, -1, 1, side }) do
        local cell = visit.cell + step
        if tolls[cell] and not costs[cell] then queue:push({ cell = cell, cost = visit.cost + tolls[cell] }) end
      end
    end
  end
  return costs[side * side // 2]
end

local function mandelbrot()
  local side, total = 100, 0
  for pixel = 0, side * side - 1 do
    local left, top = pixel % side * 3 / side - 2, pixel // side * 2 / side - 1
    local x, y, steps = 0.0, 0.0, 0
    while steps < 80 and x * x + y * y < 4 do
      x, y, steps = x * x - y * y + left, 2 * x * y + top, steps + 1
    end
    total = total + steps
  end
  return total
end

return table.concat({ trees(), word_counts(), shortest_path(), mandelbrot() }, ";")
