"""Obscene words and insults. A mild word counts only when it is aimed at the partner."""

from annotation.content_flags.cues import CueSet

CUES = CueSet(
    chinese=r"""
        [傻煞沙撒二][ .*·]?[逼屄笔比叉缺屌吊bx*](?![a-z0-9例较赛分划记零一二三四五六七八九十])|[傻煞][ .*·]?(?:bi|批|雕)|[装牛苦]屄|[蠢憨呆贱骚怂][货逼批种比]|[贱烂]人|贱骨头
        脑残|智障(?!儿童|人士|患者|人群)|弱智|白痴|低能儿?(?![耗量])|脑瘫(?![儿患])|饭桶|窝囊废|蠢猪|猪脑|猪头|脑子(?:有[病坑泡]|进水|被[驴门]|让[驴门])
        [他她你特][妈娘么喵]的?(?<!他妈)(?<!她妈)(?<!你妈)(?<!她娘)(?<!他娘)(?<!你娘)(?<![他她你]么)(?=[\w,!])|(?<![吉其])[你真这谁我也都还太就]他妈(?![妈咪是说也的给在])
        (?<!\w)(?:[他你]?妈的|妈[了个]|[艹草操靠日][,!])|[去操草艹日干滚肏][你他][妈娘大奶祖全]|尼玛|泥马|妈[卖了个]{1,2}[批逼比巴]|麻痹的|[你他]奶奶的|你大爷的
        [我卧握][操艹槽肏](?![作心场控办持劳练纵盘])|我[草日][,!。]|操蛋|日了狗|狗日|狗[娘屁屎]|狗杂|狗东西|杂种|畜[生牲]|王八[蛋羔]|龟[孙儿]|(?<!无耻)[混浑滚]蛋|混账|兔崽子|孬种|人渣
        婊|泼妇|荡妇|破鞋|[臭死]不要脸|不要脸|屁[事话眼]|[放懂]个?狗?屁|吃屎|鸡[巴八掰]|几把(?=[玩东毛])|[屌吊]毛|逼逼|[个这]逼|老不死|死[胖全肥妈]|不得好死|断子绝孙|去死|找死
        [群个帮堆真是][废垃][物圾](?![利分桶袋处回站场堆])|你(?:全家|[真太挺好可也怎么这是不个就样很]{0,4}(?:有病(?![假人历情])|蠢|傻[了子啊吧]|笨|贱|恶心|眼?瞎[了啊吗]?(?![说猜忙])|神经病|缺心眼|没脑子|闭嘴|算[什老个]))
        闭上?你?的?[臭狗]?嘴[吧!,]|给我滚|滚[一远开出犊吧]|神经病[啊吧]|丑八怪|死变态|下三滥|狗眼
        二百五(?![十一二三四五六七八九\d多万块元米年个人])|蠢[材才蛋驴人]|蠢得[跟像要]|笨蛋|傻[帽冒狗瓜缺]|[个大]傻子|缺根筋|败类|禽兽不如|猪狗不如|狗官|狗腿子|走狗|死老[太头]|乡巴佬|土鳖|穷[鬼逼]|鸟人|瓜娃子|龟儿子|瘪三|贱不贱|犯贱|[嘴下]贱|欠[揍抽]|找抽|不是个?东西|个什么东西|算哪根葱|丢人现眼|没教养|脑子(?:被狗|有问题吧|是不是有)|智商(?:是负|为零|欠费|堪忧)|沙雕(?=裁判|玩意|东西|吧你)
        你丫|丫挺|娘希匹|格老子|扑街(?=[啦仔])|[丢屌叼]你老母|你妈(?:死|炸|[逼批比b])|[娘妈]的屁|奶奶个|[懂有算]个(?:锤子|毛|球|鸟|卵)|[个狗]屁(?![股])|[坨狗跟像是]屎|屎一样|装(?:什么)?逼|[弄打]死你|出门被车|缺德玩意|(?:垃圾|废物)(?:玩意|东西|一个)|(?<!\w)(?:闭嘴|滚)(?![\w])|闭嘴吧|滚粗|可以滚|[快赶紧]滚|真tm|(?<![a-z0-9])tm(?=[的是就都还真])
        你(?:[就真可]?是个?|这?个|这种)(?:死)?(?:垃圾|废物|猪|狗(?![年肉粮])|文盲|傻子|疯子|胖子|变态|小丑|蠢)
        (?<![a-z0-9])(?:[dn]?sb|n?m[ds]l?|nmsl|w?[cr]n[md]+b?|[nt]?tmd?|jb|mlgb|mmp|wdnmd|zz|nt)(?![a-z0-9])
    """,
    english=r"""
        \w{0,8}f+[u*@#v]+[c*#]*k+\w{0,6}|f[*#@$]{2,}\w*|f(?:c?k|uq|uc|ux)(?:ing?|ed|n)?|phuck\w*|stfu|gtfo|wtf|kys|f off|effing
        \w{0,5}sh[i1!*]+t+(?:s|e|ty|ting|head|hole|show|bag|less)?|s[*#]{2,}t?|b[i1!*]+a?t?[c*]h(?:es|y|ing)?|c[u*]nts?|tw[a*]ts?|pussy|wh[o0*]res?|sluts?|skanks?
        (?:dumb|jack|smart|fat|lard) ?(?:ass|arse)(?:es)?|(?:a[s$*]{2}|arse) ?(?:h[o0*]les?|hats?|wipes?|clown)|(?:kiss|up|shove it up) (?:my|your) (?:ass|arse)|an? (?!bad |kick )(?:\w+ )?(?:ass|arse)(?![ -]\w)
        d[i1*]ck(?:head|wad|face)s?|(?:an?|such a|you) (?!moby )(?:\w+ )?(?:d[i1*]ck|prick|cock|douche)(?![ -](?:van|tracy))|cocksuck\w+|douchebags?|b[a*]stards?|wankers?|tossers?|bellends?|knobheads?|bollocks|scumbags?
        piss off|screw (?:you|off)|go to hell|burn in hell|drop dead|kill yourself|go die|get lost,|suck (?:my|it)|bite me|sod off|bugger off|up yours|shut (?:up,|your|the hell)
        morons?|imbeciles?|retard(?:s|ed)?|cretins?|brain[ -]?(?:dead|less)|(?:dim|half|nit)[ -]?wits?|numbskulls?|nutjobs?|low ?lifes?|piece of (?:crap|trash|garbage|filth)|waste of (?:oxygen|air|skin|space)
        (?:you|u)(?:'re| are| r|r| must be| sound| look| really are|'ve got to be)?(?: (?:an?|such|so|just|this|that|really|too|like|as|one|total|complete|absolute|bloody|little|fat|old|being))* (?:idiot|stupid|dumb|thick|jerk|fool|loser|pathetic|ignorant|worthless|useless|disgusting|ugly|clown|pig|creep|freak|trash|garbage|dense|illiterate)s?
        (?:what|he's|she's|they're|he is|she is|bunch of|such) (?:an? )?(?:\w+ )?(?:idiots?|scum)|nobody likes you|goddamn\w*
        (?:you|u)(?:'re| are| r)? (?:an? |such an? |the )?(?:\w+ )?(?:muppet|dummy|dork|punk|disgrace|dumbest|stupidest|dumber|psycho|lunatic|buffoon|dunce|hag|swine)|you(?:'re| are) (?:a joke|full of (?:it|crap))|(?:how|so) (?:stupid|dumb) (?:are|can) you|(?:^|(?<=, )|only an )(?:idiot|loser|dummy|stupid|jerk|creep)(?=[.!?]|$| would)|iq of an?|dropped on your head|(?:empty|thick) (?:skull|head) of yours|your (?:thick skull|tiny brain|pea brain)|you make me sick
        ffs|fked|get (?:bent|stuffed)|(?:screw|eff) (?:yourself|you)|blow me(?! away)|rot in hell|die in a fire|hope you (?:die|choke)|go jump off|damn you|^shut (?:up|it)|nobody asked you|out of your (?:ass|arse)|bullcrap|(?:sack|bag|pile) of (?:crap|garbage|filth)|dipsticks?|pillocks?|(?:bone|meat|pin|block|knuckle)heads?|sleazebags?|dirtbags?|(?:stupid|fat|ugly|filthy|blind|worthless) (?:cow|pig|git|hag|slob|degenerate)s?
    """,
)
