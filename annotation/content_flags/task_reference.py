"""Talk about the paid task, out of the speaker's role."""

from annotation.content_flags.cues import CueSet

_COUNT = "[0-9一二两三四五六七八九十几]+"
_NUMBER = r"(?:\d+|one|two|three|four|five|six|seven|eight|nine|ten|twelve|fifteen|twenty|few|couple(?: of)?)"
_UNITS = "(?:turns?|messages?|lines?|exchanges?|utterances?|replies|responses|sentences?)"

CUES = CueSet(
    chinese=rf"""
        众包|语料|标注(?:员|任务|规范|平台|项目|要求|指南|须知|群|公司|费|工作)|数据标注|做标注|质检(?:员|人员|那边|会|说|不|打回|查)|审核(?:员|老师|那边|的人)|发布方|任务(?:方|说明|要求|规则|大厅|指南|书|页面|时间|奖励|无关|包)|操作指南
        (?:这个?|这次|这种|这类|这批|咱们?的?|新|上个|下个)任务(?!是|很艰)|[做接领抢]不?了?(?:这|别的|高价|完这)[个一]?[单活]|[接派抢]单|[这那]单(?![位身纯曲车独词子反人])|按[条轮组句字]计?[费算结]|不计费|交差|返工|[提]交按钮|点[一下击了]*提交
        [凑聊够满][够满到][^,。]{{0,4}}[轮句条组]|凑[字轮条句]数|[字轮条句]数(?:不?够|要求|达标|限制|到了|不达|太少)|(?:差|剩|还有|再聊|需要|还要){_COUNT}[轮句](?![比联谈融明月])|第{_COUNT}[轮句条]了|(?:最少|至少|每人|每句|每条)[^,。]{{0,4}}{_COUNT}个?[轮句条字组]
        (?:本组|这组|这批|这段|咱这段|咱们的|组|结束|交|提交)对话|匹配[的到][^,。]{{0,3}}(?:搭档|人|你)|(?:复制|照抄|引用|抄|粘贴|勾选)[^,。]{{0,6}}(?:原文|文章|新闻|材料)|[给发]的(?:材料|文章|新闻|场景|角色)
        咱[俩们]?[^,。]{{0,8}}(?:过审|审核|结算|计费|提交|拿钱|没钱拿|扣钱|返工|装作|扮演|好评|编|被退|打回|作废)|(?:说明|要求|规则|须知|指南|规范)里?(?:说|写|是这么写|要求|规定)|按(?:要求|规定|规则)[^,。]{{0,3}}[咱我]|[不没]?通过率|进度条
    """,
    weak_chinese=rf"""
        任务|对话|聊天记录|审核|过审|验收|质检|结算|单价|计费|提交|后台|系统|平台|页面|界面|窗口|按钮|搭档|超时|倒计时|管理员|组长|甲方|客户|项目方|外包|培训的时候|规定|规则|要求|不让[用说聊]|不要总?[用说聊]|开头|违规
        [拿扣赚结给]钱|到账|奖金|佣金|报酬|时薪|兼职|作废|打回|驳回|退回|不通过|不合格|封号|账号|达标|收个?尾|[随顺瞎][便着]?编|闲聊|话题|跑题|[我咱][俩们]聊|聊[一个得到]|{_COUNT}[轮组]|文章
    """,
    english=rf"""
        m-?turk\w*|mechanical turk|turk(?:er|ing|opticon)s?|prolific (?:study|id|account|pays?)|on prolific|requesters?|crowd ?(?:work\w*|sourcing)|annotat\w+|appen|clickworker|completion code|qualification test|(?:my|your|our) approval rat\w+|utterances?
        (?:this|these|the|another|other|last|my|our|your|per) hits?(?= (?:open|pays?|is (?:done|over|taking)|expires?|gets?|will|was rejected|today|before|now)|[.,?!]|$)(?<!the hit)(?<!the hits)|(?:finish|submit|complete|end|return|accept|paid for|do|doing)(?:ing|ed)? (?:th(?:is|ese) hits?|the hit)
        (?:this|these|next|previous|last|our) (?:task|assignment|gig)s?|(?:the|this) (?:task|chat|conversation) (?:says|requires|pays|is timed)|(?:submit|finish|done|end chat) button|(?:hit|click|press) (?:submit|finish|done)|(?:we|i) (?:can|could|should|will|'ll) submit|i'm submitting
        {_NUMBER} more {_UNITS}|(?:how many|enough|minimum(?: of)?|at least {_NUMBER}|need {_NUMBER}|required)(?: more)? (?:{_UNITS}|words per|rounds)|{_UNITS} (?:left|to go|each|so far)|count as a turn|(?:hit|reached|met) (?:the|our) (?:minimum|quota|limit)|(?:word|turn|message) (?:count|limit|minimum|requirement)
        (?:instructions?|guidelines?|prompt|rules?|system|timer|progress bar|interface) (?:says?|said|tells? (?:me|us)|wants? (?:me|us)|asks? (?:me|us)) (?:we|i|to|us|my|not|that we)|(?:are|were) we (?:supposed|told|allowed|required) to|am i supposed to (?:be the one|read|ask|tell you|talk)|assigned the role|(?:my|our) quota|(?:told|tells|asked) us (?:not )?to (?:use|write|talk|chat|mention|keep)|in this batch|we(?:'re| are| were) (?:supposed|told|meant|required) to (?:talk|chat|discuss|stay|sound|mention|pretend|use)
        (?:we|us|both) (?:both |don't |won't |will |can |to )?gets? paid|paid (?:for this|per (?:chat|conversation|dialogue|turn|message))|per (?:conversation|dialogue|chat)|this (?:gets?|won't get|will get|will be) (?:rejected|approved|accepted)|(?:to|the|our) reviewer[:,]|(?:our|these) (?:conversations|dialogues|chats)|(?:as|for) training data|get paired|(?:my|last|previous) partner (?:left|disconnected|dropped|timed)
    """,
    weak_english=rf"""
        tasks?|submit(?:ted|ting)?|reject(?:ed|ion)|approv(?:e|ed|al)|reviewers?|instructions?|guidelines|bonus|quota|batch|timer|assigned|vendor|client|team lead|supervisor|platform|payment|payout|paid|cents|minimum|requirements?|required
        dialogues|this (?:chat|conversation)|the (?:chat|prompt|system|rules|document|article)|{_NUMBER} (?:rounds|{_UNITS})|we (?:need|still need)|the money|on topic|off topic|change (?:the )?topic|tab|wrap (?:it )?up|play along|checks?|qa
    """,
)
