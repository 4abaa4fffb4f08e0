"""Boilerplate that a chat model leaves in its text. It does not detect generated text in general."""

from annotation.content_flags.cues import CueSet

_CHINESE_MODEL = "(?:ai|人工智能|[大型]*语言模型|大模型|[智虚][能拟]助[手理]|聊天机器人|程序(?!员)|chatgpt|deepseek|豆包|文心一言|通义千问|kimi|claude)"
_MODEL = r"(?:ai|a\.i\.|artificial intelligence|(?:large )?language model|llm|(?:virtual|digital|ai) assistant|chat ?bot|computer program|chatgpt|claude|gemini|copilot)"
_OUTPUT = "(?:dialogue|dialog|conversation|version|response|reply|replies|line|summary|exchange|script|rewrite|continuation)s?"

CUES = CueSet(
    chinese=rf"""
        (?:作为|身为|我[只就]?是)(?:一[个款名种]|[您你]的|由[^,。]{{1,12}}的)*{_CHINESE_MODEL}|我的(?:训练数据|知识库|知识截止|知识更新|数据库)|训练数据截[止至]|截至我(?:最后|的知识)|我(?:并)?(?:没有|不具备|无法拥有)(?:个人|真实|亲身|实际|自己)?的?(?:情感|感情|观点|身体|实体|味觉|喜好|偏好|意识|经历)
        我(?:暂时|目前)?(?:无法|不能)(?:为[您你]|[向给帮][您你])?(?:提供|生成|回答|浏览|访问|获取|联网|协助|满足|继续讨论|查询|处理|参与|发表|创作|打开链接|实时)|(?:不能|无法)[替代]{{2}}专业|请咨询专业|涉及敏感|服务器繁忙|重新生成|(?:由|内容为?) ?ai ?生成[,。)的]?(?=[请仅,。)]|$)|仅供参考|纯属虚构|请仔细甄别
        什么我?可以(?:帮助?|为)到?[您你]|希望(?:以上|上述|这[段些个份]|我的)[^,。]{{0,6}}(?:对[您你]|能[帮满]|符合)|如果?[您你]?(?:还)?有(?:其他|任何|更多)(?:问题|需要|需求|疑问)|请随时(?:告诉|提问|向我|问)|感谢您的(?:指正|提问|理解|反馈|分享)|我理解您|之前的回[答复]|很乐意(?:帮[您你助]|为[您你])|很好的问题!|以下几[个点]
        (?:以下|下面|以上|上述|这)就?是[^。]{{0,24}}(?:对话|版本|回复|闲聊|示例|续写|总结|要点)|为[您你](?:生成|创作|编写|提供|整理|总结|续写)|根据[您你](?:提供|的要求|给)|符合您的?要求|(?:需要|要不要)我[^。]{{0,12}}(?:改|写|生成|调整|扩|翻译|补充)|我(?:还|也)?可以[再帮为][^。]{{0,12}}(?:版本|生成|续写|对话|调整|润色)|[这以本该][段上]?对话(?:围绕|体现|展示|中|模拟|纯属)
        的身份[进来]?行?回[复答]|我[将会来]扮演|开始生成|用户(?:现在)?(?:需要|想让|要求|让|希望)我|^(?:助手|用户|回复|系统|ai|模型|输出|角色 ?[ab甲乙]|第.{{1,3}}轮)[::]|[\[{{【](?:用户名|姓名|名字|[^\]}}】]{{0,4}}(?:主题|名称|标题)|此处|插入)[^\]}}】]{{0,8}}[\]}}】]|\((?:语气|字数|约 ?\d+ ?字|注:)|\*\*[^*\n]{{1,20}}\*\*
    """,
    english=rf"""
        (?:as|being|i'm|i am)(?: just| only)?(?: an?| your)? (?!ai (?:is|gets|has|becomes)){_MODEL}(?! (?:fan|user|researcher|engineer|skeptic))|my (?:training(?= data| cut|,)|knowledge (?:cut ?off|base|only goes|is limited to)|programming|content (?:guidelines|polic\w+))|(?:as of|since|in) my last (?:\w+ )?update|knowledge cut-?off|i(?: am|'m| was) (?:designed|programmed|trained) (?:to|by|on)|(?:made|created|trained|developed) by (?:openai|anthropic)
        i (?:do not|don't) (?:have|possess) (?:personal|real-time|access to (?:real|the internet|current|live)|the ability to|feelings|emotions|a (?:physical )?body)|i(?: cannot| can't| can not|'m unable to| am unable to|'m not able to| am not able to| won't be able to) (?:provide|assist|fulfil+|comply|generate|browse|access|engage|continue with|help with|create content|offer|verify|open links)|i must (?:decline|refuse)|appropriate for me to|consult (?:a|with a) (?:qualified|licensed|healthcare|professional)|usage polic\w+
        how (?:can|may) i (?:assist|help) you|(?:happy|glad|here) to (?:help you|assist)|anything else (?:i can|you'd like me|you would like me)|let me know if you(?:'d| would)? (?:like|want|need) (?:me|another|any|more|a|further)|(?:would you like|do you want) me to (?:make|continue|add|adjust|rewrite|generate|write|expand|translate|shorten)|if you(?:'d| would)? (?:like|want), i can|feel free to (?:adjust|modify|ask if|customi[sz]e|tweak)|i hope this (?:helps|{_OUTPUT})|i apologi[sz]e for (?:the|any) (?:confusion|error|oversight)
        here(?:'s| is| are) (?:\S+ ){{0,5}}{_OUTPUT}|(?:article|text|context|information) you(?:'ve)? (?:provided|shared)|the provided (?:article|text|context)|(?:great|excellent) question!|let's break (?:it|this) down|(?:this|the above|the following) (?:dialogue|conversation) (?:is fictional|shows|reflects|captures|demonstrates|incorporates)|illustrative purposes|continuing the (?:dialogue|conversation)|i'll (?:play|take on|assume) the role|the user (?:wants|is asking|asked)|helpful assistant
        regenerate response|can make mistakes\. check|word count:|contentreference|oaicite|^(?:assistant|system|user|ai|response|output|chatgpt)(?=:)|\[(?:insert|your|name|user|topic|friend|speaker)[^\]]{{0,30}}\]|\[/?inst\]|</?(?:think|s)>|<\|\w+\|>|\{{\{{\w+\}}\}}|```\w*|###|"role"|\*\*[^*\n]{{1,20}}\*\*:?(?!\*)
    """,
)
