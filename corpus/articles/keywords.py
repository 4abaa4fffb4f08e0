"""Model-written keywords for each category. They carry over between publishers better than a trained classifier,
and cover the categories that a project has no examples of."""

from collections import Counter
from functools import cache

from duologue.text.term_matching import TermMatcher

_MAX_LETTERS = 1500

# An underscore stands for a space.
_KEYWORDS = {
    "sports": """
        比赛 联赛 决赛 冠军 亚军 夺冠 卫冕 球队 球员 球迷 球场 球星 球友 赛季 主场 客场 主队 客队 主帅 教练 队员 队友
        选手 运动员 进球 射门 助攻 篮板 三分球 点球 任意球 发球 击球 门将 前锋 后卫 中场 上半场 下半场 比分 战胜 击败
        不敌 晋级 出线 淘汰赛 锦标赛 公开赛 世界杯 世锦赛 奥运 全运会 亚运 金牌 足球 篮球 排球 网球 乒乓球 羽毛球 田径
        游泳 体操 马拉松 中超 英超 欧冠 国家队 俱乐部 裁判 赛后 本场 nba cba tournament championship league coach
        striker goalkeeper playoffs semifinal quarterback olympic halftime
    """,
    "entertainment": """
        电影 影片 电视剧 导演 主演 演员 饰演 出演 扮演 剧组 剧情 剧本 编剧 片中 剧中 上映 首映 开播 热播 票房 杀青
        开机 综艺 歌手 歌曲 专辑 单曲 演唱 歌迷 影迷 粉丝 艺人 明星 影帝 影后 颁奖 电影节 娱乐圈 绯闻 经纪人 收视 卫视
        好莱坞 预告片 男主角 女主角 舞台 话剧 音乐剧 乐队 movie actor actress box_office album singer premiere sitcom
        hollywood concert screenplay celebrity
    """,
    "technology": """
        芯片 处理器 软件 硬件 操作系统 互联网 浏览器 服务器 数据库 搜索引擎 人工智能 算法 机器人 云计算 智能手机
        笔记本电脑 电脑 计算机 数码 像素 屏幕 内存 硬盘 电池 传感器 无线 宽带 运营商 通信 网民 网站 域名 电子邮件 开源
        黑客 漏洞 研发 微软 谷歌 英特尔 半导体 科学家 实验室 探测器 航天 卫星 量子 应用程序 用户 3g 4g 5g cpu windows
        android software smartphone processor algorithm robot startup browser laptop semiconductor spacecraft
    """,
    "games": """
        玩家 网游 手游 端游 电竞 副本 关卡 公测 内测 资料片 道具 坐骑 公会 游戏币 游戏中 游戏机 战队 对战 练级 打怪
        玩法 服务器开 新服 任天堂 暴雪 boss npc pk dota gameplay multiplayer esports playstation xbox nintendo
        video_game
    """,
    "education": """
        考生 高考 中考 考研 招生 录取 志愿 分数线 报考 考试 试题 复习 备考 成绩单 学校 高校 中小学 大学生 研究生 本科
        学生 教师 老师 家长 课程 课堂 教学 教材 学费 奖学金 留学 学位 毕业生 校园 校长 幼儿园 院校 雅思 托福 学期 阅卷
        辅导 students teachers curriculum tuition classroom exam scholarship university school
    """,
    "health": """
        健康 养生 保健 营养 饮食 维生素 蛋白质 脂肪 胆固醇 血压 血糖 血脂 血管 心脏 糖尿病 癌症 肿瘤 疾病 症状 患者
        病人 医生 医师 治疗 诊断 手术 服用 药物 疫苗 预防 免疫 感染 炎症 睡眠 失眠 肥胖 减肥 激素 中医 疼痛 发病 临床
        体内 人体 食用 皮肤 肠胃 孕妇 体检 康复 细胞 symptoms patients vaccine nutrition cholesterol diabetes cancer
        diet doctors blood_pressure
    """,
    "politics": """
        外交 总统 总理 首相 总书记 国务院 中共 党委 省委 市委 党员 党中央 人大 政协 议会 国会 议员 选举 大选 内阁 政府
        当局 政治 政党 执政 反对党 制裁 主权 领土 两岸 台独 联合国 大使馆 领事 领馆 交涉 示威 抗议 游行 骚乱 宵禁 戒严
        政变 局势 撤侨 军队 军事 军方 部队 国防 导弹 武装 战争 战机 军舰 演习 恐怖 纪委 腐败 习近平 发言人 白宫 贯彻
        部署 parliament senate minister election sanctions embassy protesters military government president curfew
    """,
    "economics": """
        股市 股价 股票 股东 股份 大盘 涨幅 跌幅 涨停 上市公司 证券 基金 债券 期货 央行 银行 贷款 利率 汇率 通胀 货币
        融资 投资者 净利润 营收 财报 同比 环比 市值 资产 金融 财政 税收 关税 进出口 经济增长 市场份额 收购 并购 保险
        亿元 a股 gdp investors inflation shares earnings stocks revenue tariffs dividend central_bank
    """,
    "property": "楼市 房价 楼盘 开发商 房地产 商品房 二手房 购房 户型 均价 开盘 地块 成交量 物业 房贷 住宅 保障房",
    "home": "家具 家居 装修 建材 地板 橱柜 卫浴 瓷砖 涂料 客厅 卧室 沙发 家装 卖场",
    "fashion": "时尚 搭配 时装 穿搭 连衣裙 外套 单品 高跟鞋 妆容 发型 护肤 潮流 款式 秀场 气质 甜美",
    "travel": "旅游 游客 景区 景点 旅行社 门票 酒店 度假 导游 线路 古镇 自驾游 黄金周 出境游 航班",
    "cars": "汽车 车型 轿车 发动机 变速箱 油耗 车企 经销商 车主 新车 车展 suv",
    "culture": "文化 文学 作家 小说 诗人 文物 考古 博物馆 书法 非遗 历史 皇帝 哲学 传统",
    "other": "招聘 求职 简历 面试 职场 薪酬 跳槽 用人单位 彩票 星座",
    "crime": """
        警方 民警 报案 报警 立案 嫌疑人 嫌犯 被告人 涉嫌 刑拘 刑事 逮捕 抓获 在逃 作案 案发 犯罪 凶手 行凶 持刀 杀人
        杀害 遇害 命案 枪击 抢劫 绑架 盗窃 诈骗 贩毒 吸毒 纵火 判处 有期徒刑 死刑 检察 公诉 庭审 侦办 尸体 自杀 murder
        homicide suspect arrested stabbed shooting sentenced prosecutors police robbery kidnapped
    """,
    "abuse": """
        虐待 虐童 家暴 殴打 毒打 抽打 辱骂 体罚 霸凌 欺凌 性侵 猥亵 强奸 性骚扰 拐卖 施暴 受害 验伤 淤青 abused abuse
        molested raped bullying assaulted harassment victims trafficking
    """,
    "disaster": """
        遇难 罹难 身亡 丧生 死者 伤亡 伤者 人死亡 人受伤 重伤 失联 下落不明 遗体 坍塌 倒塌 踩踏 爆炸 火灾 地震 洪水
        泥石流 山体滑坡 台风 海啸 坠毁 沉船 矿难 车祸 事故 灾区 受灾 搜救 救援 抢救 废墟 被困 消防员 death_toll killed
        earthquake collapsed wildfire rescuers casualties explosion wreckage injured evacuated
    """,
}


@cache
def _load_matcher() -> tuple[TermMatcher, dict[str, str]]:
    categories = {term.replace("_", " "): category for category, terms in _KEYWORDS.items() for term in terms.split()}
    return TermMatcher(categories), categories


def count_keywords(text: str) -> Counter[str]:
    """The number of different keywords of each category in `text`."""
    matcher, categories = _load_matcher()
    return Counter(categories[term] for term in matcher.find_terms(text, _MAX_LETTERS))
