"""The controlled vocabulary: each tag, and the English and Chinese words that trigger it.

Plurals and known synonyms need no entry. The line without a tag shields words that only contain
a trigger.
"""

TRIGGERS = """
grasping: grasp | grasping | grasped | regrasp | pinch | 抓取 | 夹取 | 夹持 | 握住
gripper: gripper | finger | fingertip | jaw | end effector | 夹爪 | 手爪 | 抓手 | 手指 | 末端执行器
suction: suction | vacuum gripper | vacuum cup | 吸盘 | 吸附 | 真空
pick-and-place: pick and place | pick up | picked up | picking | 拾取 | 抓放 | 拿起 | 取放
placing: put | putting | placed | placement | 放在 | 放进 | 放下 | 摆放
pushing: push | pushing | pushed | nudge | 推动 | 推开 | 推到 | 推箱子
pulling: pull | pulling | pulled | 拉开 | 拉动 | 拉出
lifting: lift | lifting | lifted | 抬起 | 举起 | 提起
pouring: pour | pouring | poured | 倒水 | 倾倒 | 倒入
insertion: insert | inserting | inserted | insertion | peg | 插入 | 插孔 | 轴孔
assembly: assemble | assembling | assembly | screw | bolt
assembly: fasten | 装配 | 组装 | 螺丝 | 螺栓 | 拧紧
stacking: stack | stacking | stacked | palletizing | 堆叠 | 码垛 | 堆放
cleaning: cleaning | wipe | wiping | wash | rinse | sweep | 清洁 | 清洗 | 擦拭 | 清扫
cutting: cut | cutting | slice | slicing | 切割 | 切片 | 切开
handover: handover | hand over | handoff | 交接 | 递给
door: door | drawer | hinge | latch | 开门 | 关门 | 房门 | 柜门 | 门把手 | 抽屉 | 铰链
navigation: navigate | navigating | navigation | waypoint | route
navigation: corridor | 导航 | 路线 | 航点 | 走廊
localization: localization | localisation | localize | odometry | amcl | gps | 定位 | 里程计
mapping: map | mapping | slam | costmap | 地图 | 建图
planning: planner | planning | replan | rrt | 规划
trajectory: trajectory | path | 轨迹 | 路径
obstacle: obstacle | blocked | clutter | cluttered | 障碍 | 避障
collision: collision | collide | collided | bump | bumped | crashed into | 碰撞 | 撞到 | 撞上
clearance: clearance | gap | 间隙 | 间距
docking: dock | docking | docked | 对接 | 停靠 | 回充
locomotion: gait | walking | stairs | legged | foothold | 步态 | 行走 | 楼梯
balance: balance | tipping | tip over | topple | 平衡 | 倾覆 | 翻倒
flight: drone | uav | hover | takeoff | landing | 无人机 | 悬停 | 起飞 | 降落
wheel: wheel | tire | traction | 轮子 | 车轮 | 轮胎
arm: arm | manipulator | 机械臂 | 手臂
joint: joint | wrist | elbow | shoulder | 关节 | 手腕 | 腕部
motor: motor | servo | actuator | gearbox | 电机 | 舵机 | 伺服 | 减速器
kinematics: kinematics | ik | singularity | workspace | 运动学 | 奇异 | 逆解 | 工作空间
control: controller | pid | gain | overshoot | mpc | 控制 | 增益 | 超调
compliance: stiffness | impedance | damping | compliant | compliance | 刚度 | 阻抗 | 阻尼 | 柔顺
force: force | newton | 夹爪力 | 夹持力 | 抓取力 | 握力 | 力度 | 力控 | 受力 | 推力 | 拉力 | 接触力
torque: torque | 扭矩 | 力矩 | 转矩
speed: speed | velocity | m/s | slowly | quickly | 速度 | 缓慢 | 快速 | 减速 | 低速 | 高速
acceleration: acceleration | accelerate | jerk | braking | 加速度 | 加速 | 刹车
position: position | offset | coordinate | 位置 | 偏移 | 坐标
orientation: orientation | angle | rotation | rotate | yaw | tilt | pose | 姿态 | 角度 | 旋转 | 位姿
alignment: align | aligned | alignment | misaligned | 对齐 | 对准
precision: precision | accuracy | tolerance | repeatability | 精度 | 公差 | 误差
payload: payload | weight | heavy | 负载 | 载荷 | 重量
friction: friction | 摩擦
slip: slip | slipped | slipping | slippery | slippage | 打滑 | 滑落 | 滑脱 | 湿滑 | 很滑
contact: contact | touch | touching | 接触 | 触碰
vibration: vibration | vibrate | oscillation | oscillate | wobble
vibration: jitter | 振动 | 震动 | 抖动 | 振荡
vision: camera | vision | image | rgb | visual | 摄像头 | 视觉 | 图像
depth: depth | point cloud | rgbd | stereo | 深度 | 点云
lidar: lidar | laser | 雷达 | 激光
tactile: tactile | haptic | 触觉
audio: audio | microphone | sound | speech | 声音 | 麦克风 | 语音
imu: imu | gyro | gyroscope | accelerometer | 陀螺仪 | 惯导 | 加速度计
sensor: sensor | encoder | 传感器 | 编码器
detection: detect | detected | detection | detector | recognize | segmentation | 检测 | 识别 | 分割
tracking: tracking | tracker | lose track | 跟踪 | 追踪
occlusion: occlusion | occluded | 遮挡
lighting: lighting | glare | sunlight | shadow | exposure | low light | 光照 | 光线 | 反光 | 曝光
calibration: calibrate | calibrated | calibration | recalibrate | recalibrated | 标定 | 校准
drift: drift | drifted | drifting | 漂移
noise: noise | noisy | 噪声 | 噪音
battery: battery | charge | charger | charging | charged | 电池 | 电量 | 充电
power: power | voltage | 电源 | 电压 | 电流 | 功率 | 功耗
temperature: temperature | overheat | overheated | overheating | thermal | 温度 | 过热 | 发热
network: network | wifi | ethernet | bluetooth | packet | 网络 | 通信 | 丢包
latency: latency | delay | lag | timeout | timed out | 延迟 | 时延 | 超时
software: firmware | driver | software | ros | ros2 | 固件 | 驱动程序 | 软件
maintenance: maintenance | worn | wear | lubricate | repair | 维护 | 保养 | 磨损 | 润滑 | 维修
safety: safety | safe | unsafe | emergency | e-stop | hazard | dangerous | 安全 | 急停 | 危险
human: human | person | people | operator | pedestrian | 行人 | 操作员 | 人员 | 人类
fragile: fragile | delicate | brittle | 易碎
deformable: deformable | cloth | cable | sponge | towel | 柔性 | 变形 | 布料 | 线缆 | 海绵
transparent: transparent | glass | 透明 | 玻璃
liquid: liquid | water | wet | spill | oil | 液体 | 潮湿 | 积水 | 油污
simulation: simulation | simulator | sim | sim2real | mujoco | gazebo | 仿真 | 模拟器
learning: policy | reward | training | reinforcement | 训练 | 奖励 | 强化学习
recovery: retry | recover | recovery | reset | restart | reboot | 重试 | 恢复 | 复位 | 重启
success: success | successful | successfully | succeed | succeeded | 成功
failure: fail | failed | failure | unsuccessful | not successful
failure: fault | 失败 | 故障 | 不成功 | 没成功
: 深度学习 | 抓紧时间 | 机器人类型 | 确定位 | 固定位 | 指定位 | sound like | in charge
"""
