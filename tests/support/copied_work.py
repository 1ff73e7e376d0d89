"""A made-up class whose solutions a model wrote in different styles, and ways to hide a copy."""

import ast
import builtins
import random
import re

import warm
from courses import Course, answered, cell, notebook

TASKS = {"top_words": "text, n", "merge": "intervals", "moving_mean": "values, width"}
SOLUTIONS = {
    "ann": """
def top_words(text, n):
    counts = {}
    for word in text.lower().split():
        word = word.strip('.,!?')
        if word in counts:
            counts[word] += 1
        else:
            counts[word] = 1
    ordered = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return [word for word, count in ordered[:n]]
---
def merge(intervals):
    result = []
    for start, end in sorted(intervals):
        if result and start <= result[-1][1]:
            result[-1] = (result[-1][0], max(result[-1][1], end))
        else:
            result.append((start, end))
    return result
---
def moving_mean(values, width):
    means = []
    for i in range(len(values) - width + 1):
        means.append(sum(values[i:i + width]) / width)
    return means
""",
    "bob": """
import re
from collections import Counter
def top_words(text, n):
    found = Counter(re.findall('[a-z]+', text.lower()))
    return sorted(found, key=lambda w: (-found[w], w))[:n]
---
def merge(intervals):
    if not intervals:
        return []
    first, *rest = sorted(intervals)
    low, high = first
    out = []
    for a, b in rest:
        if a > high:
            out.append((low, high))
            low = a
        high = max(high, b)
    return out + [(low, high)]
---
def moving_mean(values, width):
    return [sum(values[i:i + width]) / width for i in range(len(values) - width + 1)]
""",
    "cid": """
def clean(word):
    letters = ''
    for c in word:
        if c.isalpha():
            letters = letters + c.lower()
    return letters
def best_of(words):
    best = words[0]
    for w in words:
        if words.count(w) > words.count(best):
            best = w
    return best
def top_words(text, n):
    words = sorted(clean(w) for w in text.split())
    answer = []
    while len(answer) < n and len(words) > 0:
        answer.append(best_of(words))
        words = [w for w in words if w != answer[-1]]
    return answer
---
def merge(intervals):
    items = [list(x) for x in intervals]
    items.sort()
    i = 0
    while i < len(items) - 1:
        if items[i][1] >= items[i + 1][0]:
            if items[i + 1][1] > items[i][1]:
                items[i][1] = items[i + 1][1]
            del items[i + 1]
        else:
            i = i + 1
    return [tuple(x) for x in items]
---
def moving_mean(values, width):
    answer = []
    for i in range(0, len(values) - width + 1):
        total = 0
        for j in range(width):
            total = total + values[i + j]
        answer.append(total / width)
    return answer
""",
    "dee": """
from itertools import groupby
def top_words(text, n):
    bare = text.lower().translate(str.maketrans('', '', '.,!?'))
    runs = [(-len(list(g)), k) for k, g in groupby(sorted(bare.split()))]
    runs.sort()
    return [k for _, k in runs][:n]
---
def merge(intervals):
    events = sorted([(a, 0) for a, _ in intervals] + [(b, 1) for _, b in intervals])
    stack, merged = [], []
    for place, closes in events:
        if not closes:
            stack.append(place)
            continue
        opened = stack.pop()
        if not stack:
            merged.append((opened, place))
    return merged
---
from itertools import accumulate
def moving_mean(values, width):
    sums = [0, *accumulate(values)]
    return [(b - a) / width for a, b in zip(sums, sums[width:])]
""",
    "eve": """
def top_words(text, n):
    for mark in '.,!?':
        text = text.replace(mark, '')
    freq = {}
    for w in text.lower().split():
        freq[w] = freq.get(w, 0) + 1
    keys = sorted(freq)
    keys.sort(key=freq.get, reverse=True)
    return keys[:n]
---
def merge(intervals):
    intervals = sorted(intervals, key=lambda p: p[0])
    merged = []
    for p in intervals:
        if len(merged) == 0 or merged[-1][1] < p[0]:
            merged.append(p)
        else:
            last = merged.pop()
            merged.append((last[0], max(last[1], p[1])))
    return merged
---
def moving_mean(values, width):
    res = []
    for i in range(len(values) - width + 1):
        window = values[i:i + width]
        res.append(sum(window) / len(window))
    return res
""",
    "fay": """
import heapq
from collections import defaultdict
def top_words(text, n):
    tally = defaultdict(int)
    for token in text.split():
        tally[token.rstrip('.,!?').lower()] -= 1
    heap = [(v, k) for k, v in tally.items()]
    return [pair[1] for pair in heapq.nsmallest(n, heap)]
---
def merge(intervals):
    if len(intervals) < 2:
        return list(intervals)
    (a, b), (c, d), *tail = sorted(intervals)
    if c <= b:
        return merge([(a, max(b, d))] + tail)
    return [(a, b)] + merge([(c, d)] + tail)
---
from collections import deque
def moving_mean(values, width):
    recent = deque(maxlen=width)
    out = []
    for v in values:
        recent.append(v)
        if len(recent) == width:
            out.append(sum(recent) / width)
    return out
""",
    "gus": """
def top_words(text, n):
    words = [w.strip('.,!?') for w in text.lower().split()]
    d = {}
    for w in words:
        if w not in d:
            d[w] = 0
        d[w] += 1
    pairs = sorted(d.items(), key=lambda x: (-x[1], x[0]))
    return [p[0] for p in pairs[:n]]
---
def merge(intervals):
    out = []
    for iv in sorted(intervals):
        if out and iv[0] <= out[-1][1]:
            out[-1][1] = max(out[-1][1], iv[1])
        else:
            out.append(list(iv))
    return list(map(tuple, out))
---
def moving_mean(values, width):
    out = []
    for i in range(len(values) - width + 1):
        out.append(sum(values[i:i + width]) / width)
    return out
""",
    "hal": """
import numpy as np
def top_words(text, n):
    kept = ''.join(ch for ch in text.lower() if ch not in '.,!?')
    names, times = np.unique(kept.split(), return_counts=True)
    return names[np.argsort(-times, kind='stable')][:n].tolist()
---
def merge(intervals):
    done = []
    current = None
    for left, right in sorted(intervals):
        if current is None:
            current = [left, right]
        elif left <= current[1]:
            current[1] = max(current[1], right)
        else:
            done.append(tuple(current))
            current = [left, right]
    if current is not None:
        done.append(tuple(current))
    return done
---
def moving_mean(values, width):
    if width > len(values):
        return []
    return np.convolve(values, np.ones(width) / width, mode='valid').tolist()
""",
}
CLASS = {
    student: dict(zip(TASKS, code.strip().split("\n---\n"), strict=True))
    for student, code in SOLUTIONS.items()
}
ADDED = ("print('here')", "unused = 0", "assert True", "spare = [1, 2]; len(spare)", "pass")


def course_in(root, config=""):
    """Released, with no submission yet."""
    course, cells = Course(root, "ps", config), []
    for task, arguments in TASKS.items():
        body = "    ### BEGIN SOLUTION\n    return []\n    ### END SOLUTION"
        given = ", ".join("[]" for _ in arguments.split())
        cells.append(cell(f"def {task}({arguments}):\n{body}", task, "answer"))
        cells.append(cell(f"assert {task}({given}) == []", f"{task}_test", "test", 1))
    course.author(notebook(*cells))
    warm.release(course)
    return course


def work(course, answers):
    return answered(course.read("release"), **answers)


def renamed(code):
    tree = ast.parse(code)
    nodes = list(ast.walk(tree))
    own = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    own |= {n.arg for n in nodes if isinstance(n, ast.arg)}
    own -= {"self", *dir(builtins)}
    names = {name: f"my_{number}" for number, name in enumerate(sorted(own))}
    for node in nodes:
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
        elif isinstance(node, ast.arg):
            node.arg = names.get(node.arg, node.arg)
    return ast.unparse(tree)


def commented(code):
    code = re.sub(r"(?m)^(def .*:)$", r'\1\n    """I wrote this myself."""', code)
    return "\n\n".join(f"{line}  # step {n}" for n, line in enumerate(code.split("\n")))


def padded(code, share=0.5):
    """With a useless line before this share of the statements."""
    tree, chance = ast.parse(code), random.Random(code)
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.FunctionDef | ast.For | ast.While | ast.If):
            for at in reversed(range(len(node.body))):
                if chance.random() < share:
                    node.body[at:at] = ast.parse(chance.choice(ADDED)).body
    return ast.unparse(tree)


def reordered(code):
    tree = ast.parse(code)
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    tree.body = [node for node in tree.body if node not in functions] + functions[::-1]
    return ast.unparse(tree)


def hidden(code):
    return commented(padded(renamed(reordered(code))))


def copy_of(answers, disguise=hidden):
    return {task: disguise(code) for task, code in answers.items()}
