"""Word lists for quantities. Units are respelled, never converted."""

from robotmem.core.sameness.phrases import words

# After a number, in any letter case. A symbol whose case matters (mW, MW) is not listed here.
SPELLINGS = """
mm: millimeter | millimeters | millimetre | millimetres | 毫米
cm: cm | centimeter | centimeters | centimetre | centimetres | 厘米 | 公分
m: meter | meters | metre | metres | 米
km: km | kilometer | kilometers | kilometre | kilometres | 千米 | 公里
μm: um | micron | microns | micrometer | micrometers | micrometre | micrometres | 微米
inch: inch | inches | 英寸
ft: ft | foot | feet | 英尺
g: gram | grams | 克
kg: kg | kgs | kilo | kilos | kilogram | kilograms | 千克 | 公斤
mg: milligram | milligrams | 毫克
lb: lb | lbs | pound | pounds | 磅
N: n | newton | newtons | 牛 | 牛顿
kN: kilonewton | kilonewtons | 千牛
Nm: n·m | n.m | n-m | n*m | newton meter | newton meters | newton metre | newton metres | 牛米
Nm: newton-meter | newton-meters | newton-metre | newton-metres | 牛·米 | 牛顿米
s: sec | secs | second | seconds | 秒 | 秒钟
ms: msec | millisecond | milliseconds | 毫秒
min: min | mins | minute | minutes | 分钟
h: hr | hrs | hour | hours | 小时 | 个小时
day: day | days | 天
°: ° | deg | degs | degree | degrees | 度
°C: °c | degc | deg c | degree c | degrees c | degree celsius | degrees celsius | celsius | 摄氏度
°F: °f | degree fahrenheit | degrees fahrenheit | fahrenheit | 华氏度
rad: rad | rads | radian | radians | 弧度
%: % | percent | per cent | pct
Hz: hz | hertz | 赫兹
kHz: khz | kilohertz | 千赫 | 千赫兹
rpm: rpm | revolutions per minute | 转每分钟 | 转/分
V: v | volt | volts | 伏 | 伏特
mV: millivolt | millivolts | 毫伏
A: a | amp | amps | ampere | amperes | 安 | 安培
mA: milliamp | milliamps | 毫安
W: w | watt | watts | 瓦 | 瓦特
mW: milliwatt | milliwatts | 毫瓦
kW: kw | kilowatt | kilowatts | 千瓦
Pa: pascal | pascals | 帕
kPa: kpa | kilopascal | kilopascals | 千帕
bar: bar | bars
psi: psi
L: l | liter | liters | litre | litres | 升
mL: milliliter | milliliters | millilitre | millilitres | 毫升
px: px | pixel | pixels | 像素
fps: fps | frames per second | 帧每秒
lux: lux | lx | 勒克斯
m/s: m/s | m / s | m/sec | m per second | meter per second | meters per second | meters/second
m/s: metre per second | metres per second | 米每秒 | 米/秒
mm/s: mm/s | mm / s | mm/sec | mm per second | millimeters per second | millimetres per second
mm/s: 毫米每秒 | 毫米/秒
cm/s: cm/s | cm / s | cm/sec | cm per second | centimeters per second | centimetres per second
cm/s: 厘米每秒 | 厘米/秒
km/h: km/h | kph | kilometers per hour | kilometres per hour | 公里每小时 | 公里/小时
rad/s: rad/s | rad / s | radian per second | radians per second | 弧度每秒 | 弧度/秒
°/s: °/s | deg/s | degree per second | degrees per second | 度每秒 | 度/秒
"""

# Symbols that keep their letter case wherever they stand.
CASED = words("""
    uM mW MW mV MV mA MA mN MN mJ MJ mPa MPa mHz MHz mΩ MΩ Nm nm mNm Mm Mg mS Ms mH mF mT
    Mb MB Gb GB Kb KB kB Tb TB Mbps MBps Gbps GBps mAh mWh MWh
""")
CASE_VARIANTS = {"MM": "mm", "ml": "mL"}

SYMBOLS = (
    CASED
    | {line.partition(":")[0] for line in SPELLINGS.strip().splitlines()}
    | words("GHz dB dBm Wh kWh Ah Ω kΩ J K μs ns mph m/s² m/s2 N/m N/mm")
)

# What is measured: the number after one of these is an amount, not a name or a version.
QUANTITIES = words("""
    force torque speed velocity acceleration pressure temperature voltage current power gain
    stiffness damping friction coefficient threshold tolerance clearance offset distance height
    width depth length radius diameter angle tilt mass weight payload rate ratio frequency
    timeout delay latency exposure brightness confidence probability score reward error margin
    gap limit factor scale accuracy precision resolution overshoot vibration noise kp ki kd
    度 力 率 数 益 值 差 离 比 隙 距 矩 压 量 重 径
""")
