"""Small templates that between them use all of Scull's Jinja. make_chats.py renders them."""

# What the snippets see as `messages[0].data`, by way of `d`.
DATA = {
    "text": " Größe\t'a' \"b\" \\ \u00a0\u200b\x01\x7f東京 👩\n",
    "numbers": [1, -2, 1.0, 0.1, 1e16, 1e15, 1.5e-5, 0.0001, -0.0, 123456789.125, True, None],
    "crew": [
        {"name": "bo", "seat": 3, "boat": {"size": 8}},
        {"name": "Al", "seat": 1, "boat": {"size": 4}},
        {"name": "Cy", "seat": 3},
    ],
    "z": {"items": 1, "b": [], "a": {}, "pop": 2},
}

# Each is printed as {{ expression }}.
EXPRESSIONS = r"""
d
d | tojson
d | tojson(indent=2, sort_keys=true)
d | tojson(ensure_ascii=true, separators=(',', ':'))
{1: 2, none: 3, 1.5: (), false: (1,)} | tojson(indent='\t'), {1: 2, 1.0: 3}
["it's", 'say "a"', missing, (1,), ()]
'a' 'b' "\x41\u00e9\U0001F600\101\q\'\n", 1_000, 1e3, 2.5E-1
{'a': {'b': 1}}.a.b, [[1, 2]].0.1, [1, 2,], {'a': 1,}
1 + 2 * 3 - 4, 7 // 2, -7 // 2, 7 % -3, -7 % 3, 7 / 2, 2 ** 3 ** 2, 2 ** -1, true + true, +1
7.5 // 2, -7.5 % 2, 1.5 * 2, 1 - 0.25, -d.numbers[3], -3 | abs, -2.5 | abs, 1 ~ 2 * 3 ~ none
'ab' * 2, 2 * [1], 'a' * -1, [1] + [2], (1,) + (2,)
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0, true == 1, 'a' <= 'b', [1, 2] < [1, 3], [1] >= [1, 0], 'é' > 'z'
[1] == (1,), {'a': 1, 'b': 2} == {'b': 2, 'a': 1}, {'a': 1} != {'a': 2}, missing == other, none == 0
'b' in 'abc', 2 not in [1, 2], 'a' in d.z, 1 in missing, not 1 in [1], '' in ''
0 or 'a', 1 and [], '' or none, not missing, 0 and missing.a, 1 or missing.a, not 0.0
'a' if 0 else 'b' if 1 else 'c', ('a' if 0) is defined
d.text[1], d.text[-2], d.text[2:6], d.text[::-3], d.text[99] is defined, d.text | length
d.numbers[-3:], d.numbers[5:1:-2], d.numbers[-99:2], d.numbers[3:1], d.numbers[::99], (1, 2)[1:]
d.z['items'], d.z.items is callable, d.crew[0]['items'] is defined, d.z.pop is defined, d.z['pop']
none.a is defined, d.text.content is defined, d.crew[9] is defined, d.crew['a'] is defined
d.z.get('a'), d.z.get('q'), d.z.get('q', 5), d.z.keys() | list, d.z.values() | list, d.z.copy()
d.z.items() | list, d.z | items | list, missing | items | list, d.z | list, 'b' in d.z.keys()
[1, 2, 1].count(1), [1, 2].index(2), (3, 4).index(3)
d.text.strip(), d.text.lstrip(), d.text.rstrip(), 'xyaxy'.strip('yx'), '\x1f\u3000a' | trim
'éaé'.lstrip('é'), 'éaé'.rstrip('é'), 'xax' | trim('x'), 5 | trim, missing | trim
' a  b c '.split(), ' a  b c '.split(none, 1), 'a,,b'.split(','), 'a,b,c'.split(',', maxsplit=1)
'a→b→c'.rsplit('→', 1), ' a b c '.rsplit(none, 1), 'aaa'.rsplit('aa'), ''.split(), ''.split(',')
'a\nb\r\n\nc\x0bd\n'.splitlines(), 'a\r\nb'.splitlines(true)
'abc'.startswith('ab'), 'abc'.startswith(('x', 'a')), 'abc'.endswith('b'), ' '.isspace()
'abc'.removeprefix('a'), 'abc'.removesuffix('bc'), 'abc'.removesuffix('x'), ''.isspace()
'éab ab'.find('ab'), 'éab ab'.rfind('ab'), 'a'.find('x'), 'éa'.index('a'), 'aaaa'.count('aa')
'aaa'.replace('a', 'bb', 2), 'éa'.replace('', '-'), 'éa'.replace('', '-', 2), 101 | replace(1, 2)
"it's straße-ÉTÉ (x)".title(), "it's straße-ÉTÉ (x)" | title, 'éTÉ'.capitalize(), 'ab' | capitalize
'straße é'.upper(), 'ÉA'.lower(), 'a' | upper, true | lower
'-'.join(['a', 'b']), '{} {{}} {}'.format(1, 'a'), '{1}{0}{n}'.format(1, 2, n=[3])
'%s %d%% %r' % ('a', 3, 'b'), '%s' % [1], '%s-%s' | format(1, 2)
missing | default('a'), none | default('a'), '' | d('a', true), missing | default
'a\n\nb\n' | indent, 'a\n\nb' | indent(2, true, true), 'a\nb' | indent('> ', first=true)
' 12 ' | int, '1.9' | int, 'x' | int(7), -1.9 | int, none | int, '2.5' | float, 3 | float
'x' | float
'<a>' + '"b"' | safe, '<a>' ~ '"b"' | safe, '<&>' | e | escape, d.z | string
('a' | safe | string) + '<'
d.crew[:2] | map(attribute='boat.size') | sum
d.crew | map(attribute='boat', default=0) | list, ['a '] | map('replace', 'a', 'b') | list
d.crew | selectattr('seat', 'gt', 1) | join('+', attribute='name')
d.crew | rejectattr('boat') | list
[0, 1, 2, 3] | select | list, range(7) | reject('divisibleby', 3) | list, none | select | list
d.crew | sort(attribute='name') | map(attribute='name') | list
d.crew | sort(true, attribute='seat')
['b', 'A', 'a', 'B'] | sort(case_sensitive=true), ['b', 'A', 'a'] | unique | list
{'b': 1, 'A': 2} | dictsort, {'b': 1, 'A': 2} | dictsort(by='value', reverse=true)
[2, 9, 4] | max, ['b', 'A'] | min, d.crew | max(attribute='seat'), [1, 2] | sum(start=0.5)
'éa' | first, [1, 2] | last, [] | first is defined, 'éa' | reverse
[1, 2] | reverse | list, d.z | count
'yes' if [] | select else 'no', 'éa' | list, missing | length, missing | list
range(3) | list, range(1, 4) | list, range(5, 0, -2) | list, range(3)[-1], range(0) | length
dict(a=1), dict({'a': 1}, b=2), dict([('a', 1)]), documents, tools, bos_token, add_generation_prompt
3 is odd, 3 is even, 6 is divisibleby 3, 1 is in [1], 1 is not eq 2, 1 is sameas true
none is sameas none
strftime_now('%Y-%m-%d %d %b %B %y %-d/%-m %a %A %H:%M:%S %%')
missing.a
missing + 1
'a' + 1
1 / 0
1 < 'a'
1 in 'a'
none | length
[1] | select | length
missing | tojson
[1].append(2)
d.z.update({})
'a'.split('')
[1][::0]
range(100001)
raise_exception('no')
1 +
(1
'a
"""

TESTED = "[missing, none, true, false, 1, 1.5, 'a', [1], (1,), {}, range(1), [] | select, range]"
TESTS = "defined undefined none boolean true false integer float number string mapping"

TEMPLATES = [
    *(
        f"{{% for v in {TESTED} %}}{{{{ v is {test} }}}} {{% endfor %}}"
        for test in [*TESTS.split(), "iterable", "sequence", "callable"]
    ),
    # White space.
    "a\n  {% if true %}\n  b\n  {% endif %}\nc\n",
    "  {# note #}\n a {# note #}\n  {{ 1 }}\n\n",
    "a \n {%- if true -%} \n b \n {{- 1 -}} \n c {#- note -#} d{% endif %}",
    "  {%+ if true +%}\n a{% endif %}  {% if true %} b{% endif %}\n  {% if true %}c{% endif %}",
    "a\r\nb\rc{{ 'd\r\ne\\\nf' }}{ } }} %}",
    "a\n  {% raw %}\n{{ b }}{% if %}\n  {% endraw %}\nc {%- raw -%} d {%- endraw -%} e",
    # Branches and loops.
    "{% for i in range(4) %}{% if i == 0 %}a{% elif i == 1 %}b{% elif i == 2: %}c{% else %}d"
    "{% endif %}{% endfor %}",
    "{% for c in 'abc' %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, "
    "loop.last, loop.length, loop.previtem, loop.nextitem, loop.cycle(1, 2), loop.depth }}"
    "{% endfor %}",
    "{% for i in range(9) if i is odd %}{{ i, loop.index, loop.last }}{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ a, b, c }}{% endfor %}{{ a }}",
    "{% for i in [] %}a{% else %}b{% endfor %}{% for i in [1] %}c{% else %}d{% endfor %}"
    "{% for i in [1] %}{% break %}{% else %}e{% endfor %}",
    "{% for i in range(3) %}{% for j in range(9) %}{% if j == 1 %}{% continue %}{% elif j == 3 %}"
    "{% break %}{% endif %}{{ j }}{% endfor %}{{ loop.index }} {% endfor %}",
    "{% set s = namespace(on=true) %}{% for i in range(5) if s.on %}{{ i }}"
    "{% set s.on = i < 2 %}{% endfor %}",
    "{% set g = range(6) | select %}{{ g | first }}{{ 3 in g }}{{ g | list }}{{ g | list }}",
    # Scopes.
    "{% set a = 1 %}{% for i in [1, 2] %}{{ a }}{% set a = a + i %}{{ a }}{% endfor %}{{ a }}",
    "{% if true %}{% set a, b = 1, 2 %}{% endif %}{{ a }}{{ b }}",
    "{% set s = namespace({'a': 1}, b=2) %}{% set t = s %}{% set t.a = 5 %}{{ s.a, s['b'], s.c }}",
    "{% set a | trim | upper %} x{% set b = 1 %}{{ b }} {% endset %}[{{ a }}{{ b }}]",
    "{% filter replace('a', 'b') | upper %}a{{ 'c' }}{% endfilter %}",
    "{% generation %}a{% set b = 1 %}{% endgeneration %}[{{ b }}]",
    # Macros.
    "{% macro m(a, b=a ~ '!', c=none) %}{{ a, b, c }}{% endmacro %}{{ m(1) }}{{ m(b=2) }}"
    "{{ m(1, missing) }}{{ m(1, c=3) | length }}",
    "{% macro m(n) %}{{ n }}{{ m(n - 1) if n }}{% endmacro %}{{ m(3) }}",
    "{% set a = 1 %}{% macro m() %}{{ a }}{{ i }}{% endmacro %}{% set a = 2 %}"
    "{% for i in [7] %}{{ m() }}{% endfor %}",
    # Faults.
    "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
    "{% macro m(a) %}{% endmacro %}{{ m(b=2) }}",
    "{% for a, b in [[1]] %}{% endfor %}",
    "{% for a in none %}{% endfor %}",
    "{% set d.a = 1 %}",
    "{% set s = namespace(_a=1) %}",
    "{% if true %}",
    "{% endfor %}",
    "{% break %}",
    "{# a",
]


def snippets() -> list[str]:
    expressions = [f"{{{{ {line} }}}}" for line in EXPRESSIONS.strip().splitlines()]
    return ["{% set d = messages[0].data %}" + source for source in expressions + TEMPLATES]
